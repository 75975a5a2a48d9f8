summary: Table structure by splitting and merging; the default
training_data: 2,679 tables of PubTables-1M (Smock, Pesala and Abraham), 112 of the ICDAR 2013 table
  competition (Göbel, Hassan, Oro and Orsi), and 1,000 synthetic. Initialized from lgpma.
license: Apache-2.0. PubTables-1M is under CDLA-Permissive-2.0; ICDAR 2013 states no license.
metrics: TEDS-Struct 0.970 on 150 held-out PubTables-1M tables.
limitations: Whole pages, photographs taken at an angle, or handwriting.
