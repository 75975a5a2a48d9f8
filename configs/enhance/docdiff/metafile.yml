Collections:
  - Name: DocDiff
    Metadata:
      Architecture: [U-Net, residual diffusion]
    Paper:
      Title: 'DocDiff: Document Enhancement via Residual Diffusion Models'
    README: configs/enhance/docdiff/README.md

Models:
  - Name: docdiff_tiny_clean
    Alias: [docdiff-clean]
    In Collection: DocDiff
    Config: configs/enhance/docdiff/docdiff_tiny_clean.py
    Results: []
    Weights: docmm://docdiff-clean
  - Name: docdiff_tiny_binarize
    Alias: [docdiff-binarize]
    In Collection: DocDiff
    Config: configs/enhance/docdiff/docdiff_tiny_binarize.py
    Results: []
    Weights: docmm://docdiff-binarize
  - Name: docdiff_tiny_deblur
    Alias: [docdiff-deblur]
    In Collection: DocDiff
    Config: configs/enhance/docdiff/docdiff_tiny_deblur.py
    Results: []
    Weights: docmm://docdiff-deblur
  - Name: docdiff_paper_deblur
    In Collection: DocDiff
    Config: configs/enhance/docdiff/docdiff_paper_deblur.py
    Results: []
    Weights: null
