task: mine:touch
urdf: two.urdf
home: [0, 0.8]
goal: free
duration: [1, 1.5]
rate: 20
backend: fast
params: {target: [0.4, 0.5]}
objects:
  post: {cylinder: [0.04, 0.4], at: [0.3, -0.4, 0]}
vary:
  params.target: [[0.35, 0.45], [0.45, 0.55]]
