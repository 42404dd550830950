"""From the results folder of nnU-Net, v1 or v2, to a card and weights. Neither package is needed."""
