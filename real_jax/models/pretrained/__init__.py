"""Published weights as our backbones, without PyTorch."""
