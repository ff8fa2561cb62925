"""From pixels to paper: true-scale PDFs, colour proofs and printable palettes."""
