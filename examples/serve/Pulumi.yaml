name: greeter
description: A Ray Serve application from a local folder
runtime: python
config:
  raycomponents:rayServices:
    value:
      greeter:
        workingDir: ./app
        serveConfig:
          applications:
            - import_path: main:app
              deployments:
                - {name: Greeter, user_config: {greeting: Hello}}
        cluster:
          rayVersion: 2.61.0
