# The PAC code with the Reed-Muller profile and the polynomial 133.
model:
  n: 32
  k: 16
  construction: rm
  convolution: "133"
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8
data:
  batch_size: 4096
trainer:
  max_steps: 2000
