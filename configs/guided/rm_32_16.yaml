# The Reed-Muller code RM(2,5).
model:
  n: 32
  k: 16
  construction: rm
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8
data:
  batch_size: 4096
trainer:
  max_steps: 2000
