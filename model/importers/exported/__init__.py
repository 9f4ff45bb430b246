"""From a program of `torch.export` to a graph, by what it computes and not how it is spelled."""
