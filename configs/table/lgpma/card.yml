summary: Table structure by LGPMA
training_data: 2,679 tables of PubTables-1M (Smock, Pesala and Abraham), and 800 synthetic.
license: Apache-2.0. PubTables-1M is under CDLA-Permissive-2.0.
metrics: TEDS-Struct 0.964 on 150 held-out PubTables-1M tables.
limitations: Whole pages, photographs taken at an angle, or handwriting.
