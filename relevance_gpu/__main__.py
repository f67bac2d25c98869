"""`python -m relevance_gpu` is `relevance-gpu`."""

from relevance_gpu.app.cli import main

if __name__ == "__main__":
    main()
