"""`torch.compile(model, backend="dnnl")`. Importing this package does not import Dynamo."""
