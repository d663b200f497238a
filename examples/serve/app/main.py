"""Greets whoever is named in the query. Its `user_config` changes in place, with no restart."""

from ray import serve


@serve.deployment
class Greeter:
    def reconfigure(self, config):
        self.greeting = config["greeting"]

    def __call__(self, request):
        return f"{self.greeting}, {request.query_params.get('name', 'world')}!"


app = Greeter.bind()
