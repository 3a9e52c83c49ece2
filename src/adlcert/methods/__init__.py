"""One method for each proof, which proposes a message. Untrusted: a fault here can only loosen a bound."""
