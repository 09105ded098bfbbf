"""`make demo`: do LHDFF and the proxy loss beat the baseline, and does any model use the audio?"""

from aac import Sweep

sweep = Sweep(
    grid=[{"preset": ["baseline", "lhdff"]}, {"lambda": 0.5}, {"preset": "blind"}],
    baseline={"preset": "baseline"},
    labels={"Proxy loss": {"lambda": 0.5}},
)

if __name__ == "__main__":
    sweep.main()
