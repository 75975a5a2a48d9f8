summary: Separates foreground from background
training_data: 80 pages of DIBCO and H-DIBCO 2009 to 2016 (Gatos, Ntirogiannis, Pratikakis and
  others), and 1,500 synthetic pages. Initialized from docdiff-clean.
license: Apache-2.0. DIBCO states no license.
metrics: F-measure 0.916 on 18 pages of DIBCO 2017.
limitations: Photographs, or large solid shapes, which it may classify as a dark border.
