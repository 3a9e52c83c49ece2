"""Certify a new last layer on a published image model, check the certificate, and save a transformers model.

python examples/pretrained_images.py FOLDER CLASSES [MODEL]

The folder has one subfolder of images for each of the CLASSES classes. This needs `pip install ".[hub]"`.
"""

import sys

import adlcert


def main(data: str, classes: str, name: str = "microsoft/resnet-50") -> None:
    # Fix these before you see a result. If you keep the best of N settings, pass tried=N.
    arguments = {"num_labels": int(classes), "resolution": 96}
    certificate = adlcert.certify(f"hf:{name}", data, pretrained=True, model_arguments=arguments)
    certificate.save("images.json")
    print(adlcert.verify("images.json", f"hf:{name}", data))  # the certificate records the arguments

    model = adlcert.export("images.json", f"hf:{name}")
    # The claim holds for images prepared at this resolution, as `model.prepare` does it.
    model.as_transformers().save_pretrained("certified-model")


if __name__ == "__main__":
    main(*sys.argv[1:])
