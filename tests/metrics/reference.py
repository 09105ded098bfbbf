"""pycocoevalcap, the scorer of record."""

import subprocess
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer


def their_tokens(captions):
    """Its tokenizer's jar, flags and filter. Its own class would write into site-packages."""
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer"]
    text = "".join(f"{caption}\nand\n" for caption in captions).encode()
    answer = subprocess.run(
        [*command, "-preserveLines", "-lowerCase"], input=text, capture_output=True, check=True
    )
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS)
        for line in answer.stdout.decode().splitlines()[::2]
    ]


def their_scores(captions, references):
    """By metric: the corpus score and the clips' scores, for text that is already tokenized."""
    truth, system = dict(enumerate(references)), {i: [text] for i, text in enumerate(captions)}
    whole, clips = Bleu(4).compute_score(truth, system, verbose=0)
    scores = {f"bleu_{n + 1}": (whole[n], clips[n]) for n in range(4)}
    scores["rouge_l"] = Rouge().compute_score(truth, system)
    scores["cider_d"] = Cider().compute_score(truth, system)
    return scores
