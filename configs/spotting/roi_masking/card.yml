summary: Detects and recognizes straight, rotated and curved words in Latin script
training_data: Synthetic pages and scenes, with the English words of wordfreq (Speer). The words of
  2,821 tables of PubTables-1M (Smock, Pesala and Abraham), 500 receipts of SROIE (Huang and others)
  and 160 photographs of Total-Text (Ch'ng and Chan). Its scales and thresholds were chosen partly on
  the training images of FUNSD and ICDAR 2015, which it was not trained on.
license: Apache-2.0. PubTables-1M is CDLA-Permissive-2.0. Total-Text is BSD-3-Clause, and its authors
  ask to be contacted about commercial use. The copy of SROIE states no license.
metrics: End-to-end H-mean 0.682 on 20 forms of FUNSD, and 0.407 on 30 photographs of Total-Text.
limitations: Handwriting, upside-down text or other scripts. It is weak on photographs.
