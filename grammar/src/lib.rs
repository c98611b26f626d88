//! Text to a syntax tree with spans. Internal to stencilc: the API is unstable.
