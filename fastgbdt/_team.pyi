from fastgbdt.parallel.reducer import Reducer

class Team:
    n_threads: int
    n_active: int
    reducer: Reducer
    def __init__(self, n_threads: int, reducer: Reducer) -> None: ...
