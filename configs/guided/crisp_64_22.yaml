# The code of CRISP (hebbarashwin/neural_polar_decoder).
model:
  n: 64
  info_set: [27, 29, 30, 31, 39, 43, 45, 46, 47, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62,
    63]
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8
data:
  batch_size: 4096
trainer:
  max_steps: 2000
