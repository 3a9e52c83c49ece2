"""Ways to reach a guard without paying for a search."""

import json

import torch

import adlcert
from adlcert.certificate.bits import from_hex, to_hex
from adlcert.certificate.fingerprints import of_message


def coins(examples, features, seed=0):
    """No bound below a half is true."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(examples, features, generator=generator), torch.randint(2, (examples,), generator=generator)


def obstacles(model, data, **options):
    return " ".join(adlcert.check(model, data, effort="quick", **options).obstacles)


def with_message(change, fingerprint=True):
    def alter(fields):
        bits = change(from_hex(fields["message"], fields["bits"]))
        fields.update(message=to_hex(bits), bits=len(bits))
        fields["fingerprints"].update({"message": of_message(bits)} if fingerprint else {})

    return alter


def edited(certificate, folder, **terms):
    """The file of a certificate whose author changed some terms by hand, and deleted the assumptions."""
    certificate.save(path := folder / "edited.json")
    fields = json.loads(path.read_text())
    path.write_text(json.dumps(fields | {"terms": fields["terms"] | terms, "assumptions": []}))
    return path
