# The (16,8) code, with the net and loss of the paper and the tuned recipe.
model:
  width: 1024
  features: signed
  lr: 0.025
data:
  batch_size: 2048
trainer:
  max_steps: 4000
