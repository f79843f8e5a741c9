# Guided inputs for any code: add --model.n and --model.k, or --model.info_set.
# The gate and the training Eb/N0 follow from the code.
model:
  features: guided
  width: 128
  lr: 0.03
  init_scale: 0.3
  adam_eps: 1e-8  # most frames ask no net, so gradients are small
data:
  batch_size: 4096
trainer:
  max_steps: 2000
