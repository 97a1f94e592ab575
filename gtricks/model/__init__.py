"""The model, and what tricks and backbones are written on."""

from gtricks.model.backbone import Backbone
from gtricks.model.block import Block
from gtricks.model.chain import BatchNorm, Chain, Dropout, LayerNorm, Skip, activation
from gtricks.model.encoders import Encoder, InputEncoder
from gtricks.model.head import Head, Pool, SharedNeighbors
from gtricks.model.labels import Labels
from gtricks.model.layer import States
from gtricks.model.network import Model, Output
from gtricks.model.randomness import RandomBlock
from gtricks.model.sampler import Sampler, Share
from gtricks.model.setup import Encoding, Setup, Site
from gtricks.model.updater import Updater

__all__ = [
    "Backbone",
    "BatchNorm",
    "Block",
    "Chain",
    "Dropout",
    "Encoder",
    "Encoding",
    "Head",
    "InputEncoder",
    "Labels",
    "LayerNorm",
    "Model",
    "Output",
    "Pool",
    "RandomBlock",
    "Sampler",
    "Setup",
    "Share",
    "SharedNeighbors",
    "Site",
    "Skip",
    "States",
    "Updater",
    "activation",
]
