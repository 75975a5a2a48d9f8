summary: Handwritten formulas to LaTeX; non-commercial
training_data: 8,657 expressions of CROHME 2014 (Mouchère, Viard-Gaudin, Zanibbi and Garain), with
  the captions of Zhang and others, and 60,000 formulas synthesized from their symbols.
  Initialized from the weights of formula.
license: For research only, with no commercial use, as CROHME is.
metrics: ExpRate 0.471 on the 986 test expressions of CROHME 2014.
limitations: Matrices, symbols outside CROHME's set of about 100, or photographs of ruled paper.
