"""The `dnnl` command, built on the public API alone, apart from `internals`.

The layers below the runner serve any tool that takes problems in benchdnn's syntax:

    for problem in Script(["--batch=FILE"]):
        pd = problem.primitive_desc(engine)
        tensors = Tensors(problem, pd, engine)
        problem.primitive(pd).execute(stream, tensors.memories)
"""
