# One MLP for all the bits of the (16,8) code, with the weights, loss and frames of b4096.yaml.
model:
  architecture: mlp
  width: 4096
  lr: 0.003
data:
  batch_size: 2048
trainer:
  max_steps: 4000
