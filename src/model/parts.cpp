#include "model/parts.hpp"

#include <torch/csrc/jit/ir/ir.h>

#include "lowering/passes.hpp"

namespace lockstep {
namespace {

namespace jit = torch::jit;

jit::Node* last_of(jit::Graph& graph, c10::Symbol kind) {
  auto nodes = graph.nodes().reverse();
  return *std::find_if(nodes.begin(), nodes.end(),
                       [&](const jit::Node* node) { return node->kind() == kind; });
}

/// LibTorch's own pass keeps the loop over the layers, for fear of side effects that ours do not have.
void drop_unused(jit::Graph& graph) {
  auto nodes = graph.nodes().reverse();
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    if (!node->hasUses()) node.destroyCurrent();
  }
}

void start_at(jit::Graph& graph, jit::Value* value) {
  value->replaceAllUsesWith(graph.inputs()[0]);
  drop_unused(graph);
}

void end_at(jit::Graph& graph, jit::Value* value) {
  graph.return_node()->replaceInput(0, value);
  drop_unused(graph);
}

/// Its inputs are its trips, its condition, and the residual stream, which is all that it carries.
jit::Node* layer_loop(jit::Graph& graph) {
  jit::Node* loop = last_of(graph, c10::prim::Loop);
  TORCH_CHECK(loop->outputs().size() == 1, "The loop over the layers carries more than one tensor.");
  return loop;
}

}  // namespace

void keep_part(jit::Graph& graph, Part part) {
  if (part == Part::whole) return;
  jit::Value* rows = last_of(graph, c10::aten::linear)->input(0);
  part == Part::layers ? end_at(graph, rows) : start_at(graph, rows);
}

std::int64_t count_layers(jit::Graph& graph) {
  return jit::constant_as<std::int64_t>(layer_loop(graph)->input(0)).value();
}

void keep_embeddings(jit::Graph& graph) { end_at(graph, layer_loop(graph)->input(2)); }

void keep_layer(jit::Graph& graph, std::int64_t layer) {
  jit::Node* loop = layer_loop(graph);
  {
    const jit::WithInsertPoint here(loop);
    loop->replaceInput(0, graph.insertConstant(1));
    loop->blocks()[0]->inputs()[0]->replaceAllUsesWith(graph.insertConstant(layer));
  }
  end_at(graph, loop->output());
  // Rotary tables take only their shape, type and device from the embeddings, so each layer can make its own.
  start_at(graph, loop->input(2));
  // This picks the layer's weights from the lists of all.
  lowering::fold_constants(graph);
  drop_unused(graph);
}

void keep_tail(jit::Graph& graph) { start_at(graph, layer_loop(graph)->output()); }

}  // namespace lockstep
