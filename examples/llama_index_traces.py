"""Records a LlamaIndex query through OpenInference. The OTEL_EXPORTER_OTLP_* variables name the server."""

from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import TextNode
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
instrumentor = LlamaIndexInstrumentor()  # type: ignore[no-untyped-call, unused-ignore]
instrumentor.instrument(tracer_provider=provider)

index = VectorStoreIndex([TextNode(text="Oslo is sunny.")], embed_model=MockEmbedding(embed_dim=8))
print(index.as_query_engine(llm=MockLLM(max_tokens=3)).query("How is the weather in Oslo?"))
