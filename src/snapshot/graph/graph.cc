#include "snapshot/graph/graph.h"

#include "base/progress.h"
#include "snapshot/graph/roots.h"
#include "snapshot/graph/scanner.h"

namespace dowse::snapshot {

Graph BuildGraph(const Image& image, const Modules& modules, Heap& heap) {
  Graph graph(heap);
  auto territory = heap.territory.begin();
  for (uint32_t block = 0; block < graph.block_count; ++block) {
    while (territory + 1 != heap.territory.end() && territory[1].start <= heap.blocks[block].start)
      ++territory;
    graph.marks[block].allocator = territory->allocator;
  }
  const std::vector<Area> areas = FindAreas(image, modules, heap);
  Shapes shapes(image, graph);
  Classes classes(image, modules, graph);
  {
    Scanner scanner(image, graph, shapes, classes);
    scanner.ScanBlocks();
    for (const Area& area : areas) scanner.ScanArea(area);
  }
  ReportProgress("recognising containers");
  const std::vector<uint32_t> joined_edges = shapes.Settle();
  classes.SettlePythonEdges();
  CutIntoRoots(areas, joined_edges, graph);
  return graph;
}

}  // namespace dowse::snapshot
