# The code of ECCT, derived from the parity-check matrix POLAR_N64_K32 in yoniLc/ECCT.
model:
  n: 64
  bit_reversed: true
  info_set: [15, 23, 27, 28, 29, 30, 31, 37, 38, 39, 41, 42, 43, 44, 45, 46, 47, 49, 50, 51, 52,
    53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63]
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8
data:
  batch_size: 4096
trainer:
  max_steps: 2000
