"""The 2024 recipe on CNN14 and on ConvNeXt, beside the rows of CoNeTTE (arXiv 2309.00454).

Each frozen encoder's outputs are computed once. Fetch the encoders first, with `aac fetch cnn14`
and `aac fetch convnext_tiny`. On Clotho or AudioCaps, the paper's own rows are quoted under ours.
For the whole table, give both: --data clotho=DIR --data audiocaps=DIR

For the paper's FENSE columns, run `aac fetch fense` and add --set extra_metric=fense+spider_fl+fer
"""

from aac import Sweep

SOURCE = "arXiv 2309.00454, mean of 5 seeds"
METRICS = "bleu_1 bleu_2 bleu_3 bleu_4 rouge_l meteor cider_d spice spider fense spider_fl fer"
# conette is cnext_trans trained on four corpora with a task embedding, and is only quoted.
SCORES = {
    "clotho": {
        "cnn14_trans": ".5544 .3551 .2328 .1507 .3740 .1780 .4058 .1238 .2648 .4817 .2634 .0036",
        "cnext_trans": ".5866 .3832 .2534 .1638 .3876 .1888 .4670 .1357 .3014 .5157 .3003 .0031",
        "conette": ".5960 .3921 .2612 .1699 .3931 .1906 .4727 .1374 .3051 .5168 .3036 .0031",
    },
    "audiocaps": {
        "cnn14_trans": ".6825 .5047 .3568 .2437 .4767 .2371 .7090 .1763 .4427 .6150 .4417 .0029",
        "cnext_trans": ".6969 .5256 .3817 .2687 .4929 .2458 .7545 .1781 .4663 .6325 .4655 .0022",
        "conette": ".7009 .5286 .3807 .2645 .4966 .2432 .7576 .1792 .4684 .6295 .4677 .0042",
    },
}

sweep = Sweep(
    grid={"preset": ["cnn14_trans", "cnext_trans"]},
    baseline={"preset": "cnn14_trans"},
    published=[
        {"corpus": corpus, "system": system, "source": SOURCE}
        | dict(zip(METRICS.split(), map(float, scores.split()), strict=True))
        for corpus, systems in SCORES.items()
        for system, scores in systems.items()
    ],
)

if __name__ == "__main__":
    sweep.main()
