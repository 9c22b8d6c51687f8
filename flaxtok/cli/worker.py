"""The program that `flaxtok run --jobs` starts for each slot: `worker DESCRIPTOR [CORE...]`."""

import os
import sys

from flaxtok.cli.process import keep_to_cores, tune_for_jax, tune_for_training


def main() -> None:
    descriptor, *cores = map(int, sys.argv[1:])
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The run's --json must stay alone there.
    tune_for_jax()
    tune_for_training()
    if cores:
        keep_to_cores(cores)
    from flaxtok.study.workers import serve

    serve(descriptor)


if __name__ == "__main__":
    main()
