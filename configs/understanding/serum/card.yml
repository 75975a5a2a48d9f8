summary: The company, date, address and total of receipts, without OCR
training_data: 470 receipts of SROIE (Huang and others), reprints of them with other values, and
  synthetic receipts, invoices and tickets with the English words of wordfreq (Speer). Its encoder
  was initialized from spotter.
license: Apache-2.0. The copy of SROIE states no license. The license of spotter applies too.
metrics: Field F1 0.703 on 60 held-out receipts of SROIE, and 0.603 on those of new shops.
limitations: Not for unverified bookkeeping, other fields, handwriting or other scripts. Over half
  of its addresses have an incorrect character, and it supports only the questions that
  docs/extraction.md lists.
