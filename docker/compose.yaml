# A cluster of two hosts on one machine. docs/installing.md says how to use it.
name: ripstop

x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      PACKAGES: g++ gfortran
  command: [/usr/local/sbin/node, /cluster]
  init: true
  working_dir: /work
  volumes:
    - keys:/cluster
    - ${WORK:-..}:/work

services:
  node1:
    <<: *node
    hostname: node1
  node2:
    <<: *node
    hostname: node2

volumes:
  keys:
