"""The version of both distributions, `signoff` and `signoff-client`."""

VERSION = "0.1.0"
