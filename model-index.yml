Import:
  - configs/table/lgpma/metafile.yml
  - configs/table/split_merge/metafile.yml
  - configs/table/detector/metafile.yml
  - configs/enhance/docdiff/metafile.yml
  - configs/formula/im2latex/metafile.yml
  - configs/spotting/roi_masking/metafile.yml
  - configs/understanding/serum/metafile.yml
