# From the root of the repository: docker build -f docker/Dockerfile -t ripstop .
# The steps are scripts, so that `make test-image` can run them without a container engine.

FROM debian:12-slim AS build
COPY . /src
RUN /src/docker/build /opt/ripstop

FROM debian:12-slim
# More Debian packages, such as "g++ gfortran" for the compiler wrappers.
ARG PACKAGES=""
COPY docker/runtime docker/node /usr/local/sbin/
RUN /usr/local/sbin/runtime $PACKAGES
COPY --from=build /opt/ripstop /usr/local
RUN ldconfig
CMD ["ripstop", "info"]
