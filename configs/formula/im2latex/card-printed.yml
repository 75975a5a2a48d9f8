summary: Printed formulas to LaTeX; the default
training_data: About 400,000 images rendered with TeX from 18,000 formulas of im2latex-100k
  (Kanervisto; Deng and others), variations and multi-line stacks of them, and synthetic formulas.
  They include its official test formulas.
license: Apache-2.0. im2latex-100k comes from arXiv papers, and the copies used state no license.
metrics: Edit score 0.919 and exact match 0.367 on 890 real images of im2latex-100k.
limitations: Whole pages, handwriting, or scoring on the official im2latex-100k test set.
