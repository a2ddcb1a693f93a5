#!/bin/sh
# Removes from an environment what no service uses: headers, manuals, test suites and build tools.
set -eu
cd "$1"
rm -rf include share/doc share/man share/info lib/*.a lib/*.bak lib/libompd.so lib/libprotoc.so* \
    lib/libpython3*.so* bin/uvx
cd lib/python3.12/site-packages
rm -rf pyarrow/include pyarrow/libarrow_flight* pyarrow/_flight* torch/include
find numba numpy pandas pyarrow scipy matplotlib networkx -type d -name tests -prune -exec rm -rf {} +
rm -rf bokeh/server/static/lib bokeh/server/static/js/lib bokeh/server/static/js/compiler.js
