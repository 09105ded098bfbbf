"""Which of LHDFF's features should the decoders read, and what does language alone score?"""

from aac import Sweep

sweep = Sweep(grid=[{"fusion": ["high", "low", "fused", "dual"]}, {"blind": True}])

if __name__ == "__main__":
    sweep.main()
