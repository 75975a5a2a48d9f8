summary: Removes defocus and motion blur
training_data: 1,500 synthetic pages, blurred online at each iteration. Initialized from docdiff-clean.
license: Apache-2.0.
metrics: On held-out synthetic pages, Tesseract's character error rate falls from 24% to under 5%.
limitations: Blur longer than the character height, or use as evidence. It replaces an unrecoverable
  character with a plausible one.
