"""A strict stand-in for each built-in provider, on real HTTP.

Each refuses what its provider's documentation, SDK or users say that the service refuses, and
streams in that service's own way. None was compared with a live service.
"""

from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.chat import DeepSeek, Gemini, Groq, Mistral, Moonshot, OpenRouter, Zai
from tests.model.stand_ins.responses import LmStudio, Ollama, OpenAI, Xai

HOSTED = [OpenAI, Anthropic, Gemini, OpenRouter, DeepSeek, Mistral, Xai, Groq, Moonshot, Zai]
LOCAL = [Ollama, LmStudio]
