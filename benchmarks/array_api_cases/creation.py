from array_api_cases import Case, normal


def cases():
    table = normal(2000, 2000)
    yield Case("arange, 4M", lambda xp, x: xp.arange(x.size, device=x.device), table)
    yield Case("linspace, 4M", lambda xp, x: xp.linspace(0, 1, x.size, device=x.device), table)
    yield Case("full_like, 2000x2000", lambda xp, x: xp.full_like(x, 1.5), table)
    yield Case("astype to float32, 2000x2000", lambda xp, x: xp.astype(x, xp.float32), table)
    yield Case("tril, 2000x2000", lambda xp, x: xp.tril(x), table)
    yield Case("meshgrid, 1500x1500", lambda xp, x: xp.meshgrid(x, x), normal(1500))
