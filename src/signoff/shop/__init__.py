"""The example shop: what `signoff dev` gates when it has no config, and what `signoff demo` runs on."""
