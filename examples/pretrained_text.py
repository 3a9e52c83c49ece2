"""Certify a sentiment classifier on top of a published encoder, check the certificate, and use the classifier.

python examples/pretrained_text.py train.tsv [MODEL]

Each line of the file is a text, a tab, and 0 or 1. This needs `pip install ".[hub]"`.
"""

import sys

import adlcert


def main(data: str, name: str = "sentence-transformers/all-MiniLM-L6-v2") -> None:
    # `pretrained` is your word that the encoder never saw these texts. Read its model card before you give it.
    certificate = adlcert.certify(f"hf:{name}", data, pretrained=True)
    certificate.save("sentiment.json")
    print(adlcert.verify("sentiment.json", f"hf:{name}", data))

    model = adlcert.export("sentiment.json", f"hf:{name}")
    texts = ["a great film", "a dull film"]
    for text, label in zip(texts, model(**model.prepare(texts)).argmax(1).tolist(), strict=True):
        print(f"{text}: {label}")


if __name__ == "__main__":
    main(*sys.argv[1:])
