{
  "format": "camel-deep policy signature",
  "version": 1,
  "key": "ef56565e3d328fa0cda780941c497a82776675fcdcaa302c5917dad257d6290c",
  "signature": "a3b320569d7532b48a08a69f58fcc6aa5a87ca88019d696e3222ae449fca6c6b726b47830a289150287fbd15af73c872caf91e5dd2f64c5dd822155c4ba4a000"
}
