# Three jobtrackers and two trackers on one machine, to try Drover. In this folder:
#   docker compose up --detach --build
#   docker compose run --rm client run --scratch --array 1-3 -- echo task {}
name: drover

x-drover: &drover
  image: drover:local
  pull_policy: never

x-daemon: &daemon
  <<: *drover
  depends_on:
    keys: {condition: service_completed_successfully}
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-jobtracker: &jobtracker
  <<: *daemon
  environment:
    DROVER_JOIN: &jobtrackers jt1:7420,jt2:7420,jt3:7420
    DROVER_DATA: /var/lib/drover/jobtracker
    DROVER_KEY: /var/lib/drover/keys/jobtracker.key
  stop_grace_period: 30s

x-tasktracker: &tasktracker
  <<: *daemon
  # A tracker runs as root so that it can run each user's tasks as that user, who cannot read the keys.
  user: root
  init: true
  environment:
    DROVER_JOIN: *jobtrackers
    DROVER_DATA: /var/lib/drover/tasktracker
    DROVER_KEY: /var/lib/drover/keys/tasktracker.key
    DROVER_SLOTS: "2"
  stop_grace_period: 90s

services:
  # This service builds the image that all the others use, and makes the keys on the first run.
  keys:
    image: drover:local
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, -c]
    command: ["test -e /var/lib/drover/keys/admin.key || drover init /var/lib/drover/keys"]
    volumes: ["keys:/var/lib/drover/keys"]

  jt1:
    <<: *jobtracker
    command: jobtracker --name jt1 --listen jt1:7420
    volumes: ["jt1:/var/lib/drover/jobtracker", &keys "keys:/var/lib/drover/keys:ro"]
  jt2:
    <<: *jobtracker
    command: jobtracker --name jt2 --listen jt2:7420
    volumes: ["jt2:/var/lib/drover/jobtracker", *keys]
  jt3:
    <<: *jobtracker
    command: jobtracker --name jt3 --listen jt3:7420
    volumes: ["jt3:/var/lib/drover/jobtracker", *keys]

  t1:
    <<: *tasktracker
    command: tasktracker --name t1 --host t1 --listen t1:7421
    volumes: ["t1:/var/lib/drover/tasktracker", *keys]
  t2:
    <<: *tasktracker
    command: tasktracker --name t2 --host t2 --listen t2:7421
    volumes: ["t2:/var/lib/drover/tasktracker", *keys]

  client:
    <<: *drover
    profiles: [client]
    command: cluster status
    environment:
      DROVER_ADDR: *jobtrackers
      DROVER_KEY: /var/lib/drover/keys/admin.key
    volumes: [*keys]

volumes:
  keys:
  jt1:
  jt2:
  jt3:
  t1:
  t2:
