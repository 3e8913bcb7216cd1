"""Pictures of a model: layer by layer, or neuron by neuron."""
