# `./run image` builds and checks this. By hand, from the top of the checkout:
# docker build -f deploy/Dockerfile -t pathprof:1.2.0 .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    cmake dpkg-dev file gcc libarchive-dev libc6-dev libcurl4-openssl-dev libgrpc-dev libisal-dev libjansson-dev \
    libmicrohttpd-dev libprotobuf-c-dev libsqlite3-dev ninja-build protobuf-c-compiler \
    protobuf-compiler uthash-dev zlib1g-dev
WORKDIR /src
COPY . .
RUN cmake -S . -B build -G Ninja && cmake --build build --target package

FROM ${BASE} AS installed
COPY --from=build /src/build/pathprof_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/pathprof_*.deb
COPY deploy/gather.sh /tmp/
RUN bash /tmp/gather.sh /image
# Stubs of glibc that a Python asks for, so that `pathprof run` can start one from a volume.
RUN for name in dl.so.2 pthread.so.0 rt.so.1 util.so.1; do cp --parents /usr/lib/*-linux-gnu/lib$name /image || exit; done

FROM scratch
COPY --from=installed /image /
# A number, because Kubernetes can't tell that a name is not root.
USER 65532:65532
# The one folder that is written to, so the root file system can be read-only.
ENV PATHPROF_DATA_DIR=/var/lib/pathprof TMPDIR=/var/lib/pathprof
ENTRYPOINT ["/usr/bin/pathprof"]
CMD ["serve"]
