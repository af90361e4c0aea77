# @package _global_
task:
  name: predict
threshold: null # the score above which a bag is positive; null uses the model's threshold
heatmaps: null # the maximum number of bags to draw, if instances have coordinates; null is 20
label: null # the class whose witnesses are shown; null is the positive class, or each bag's predicted class
geojson: false # true writes each slide's witnesses for QuPath
thumbnails: null # a directory with one image per slide, to draw the heat maps over
slide_sizes: null # the patches directory of Trident or CLAM, or a CSV file of slide, width, height, bounds_x, bounds_y
thumbnail_downsample: null # level-0 pixels per thumbnail pixel, instead of the width and height
patch_size: null # in level-0 pixels; null uses the file metadata, then the step of the patch grid
patch_anchor: null # corner or centre; null is centre for Slideflow's index files, and otherwise corner
microns_per_pixel: null # the level-0 resolution, for coordinates in microns such as STAMP's
coordinate_unit: null # px or um; null uses the file metadata, then px
