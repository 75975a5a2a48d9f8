summary: Detects upright and rotated tables on a page
training_data: 2,500 synthetic pages, some with PubTables-1M tables on them, and 123 pages of the
  ICDAR 2013 table competition (Göbel, Hassan, Oro and Orsi). Initialized from lgpma.
license: Apache-2.0. PubTables-1M is under CDLA-Permissive-2.0; ICDAR 2013 states no license.
metrics: F1 1.00 at IoU 0.5 on 38 held-out ICDAR 2013 pages with 20 tables.
limitations: Photographs taken at an angle, handwriting, or distinguishing forms from tables.
