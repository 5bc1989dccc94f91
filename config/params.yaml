# A starting point for `params_file:=` and `--params-file`. docs/ros.md lists every parameter.
/**/gourd_perception:
  ros__parameters:
    crop: bitter_gourd
    min_score: 0.35
    target_frame: ""
    color_profile: 1280x720x30
    depth_profile: 848x480x30
    exposure_s: 0.0
    time_offset_s: 0.0
